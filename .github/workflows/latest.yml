# The adapters use a few private names of their frameworks, which any release may change.
name: latest frameworks

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  integrations:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: sudo apt-get update -q && sudo apt-get install -qy postgresql-16-pgvector
      # `make` installs pgvector and MongoDB with micromamba.
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      - run: echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: python -m pip install --upgrade pip
      - run: pip install '.[sql,langchain,llamaindex,langgraph,mem0,chroma,qdrant,mongodb]' --group test
      - name: Upgrade the frameworks, even past the limits that other test packages set
        run: >-
          pip install --upgrade chromadb qdrant-client pymongo mem0ai llama-index-core
          langchain-core langchain-chroma langchain-postgres langchain-qdrant
          langgraph langgraph-checkpoint langgraph-checkpoint-postgres langgraph-checkpoint-sqlite
      - run: pip list
      - run: make servers SERVERS="$RUNNER_TEMP/server"
      - run: EBBING_MONGODB="$RUNNER_TEMP/server-mongodb/bin" pytest -q -n auto tests/integrations
