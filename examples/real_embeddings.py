"""Decay around a LangChain vector store, with all-MiniLM-L6-v2 (a 90 MB download).

pip install ".[langchain]" huggingface-hub onnxruntime "tokenizers>=1"
"""

from datetime import UTC, datetime, timedelta

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from tokenizers import Tokenizer

from ebbing.integrations.langchain import DecayRetriever

MODEL = "Xenova/all-MiniLM-L6-v2"
MEMORIES = [
    (400, "fact", "Our office is in Lisbon."),
    (10, "fact", "We moved the office to Porto last week."),
    (500, "preference", "Dana likes short emails."),
    (3, "commitment", "Send Dana the quote by Friday."),
]


class MiniLM(Embeddings):
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        tokenizer.padding = None
        self.tokenizer = tokenizer.compile()
        self.model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def embed_query(self, text: str) -> list[float]:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return self.model.run(None, inputs)[0][0].mean(axis=0).tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


store = InMemoryVectorStore(MiniLM())
for days, memory_type, text in MEMORIES:
    created_at = datetime.now(UTC) - timedelta(days)
    store.add_texts([text], [{"memory_type": memory_type, "created_at": created_at}])

question = "Where is our office?"
print("no decay:  ", store.similarity_search(question, k=1)[0].page_content)
print("with decay:", DecayRetriever(vectorstore=store, k=1).invoke(question)[0].page_content)
