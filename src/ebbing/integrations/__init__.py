"""Adapters for LangChain and LlamaIndex. Import the module for the one that you use."""
