from importlib.util import find_spec

# A wheel's tests include test_plan.py, and run with no extra installed.
if find_spec("sqlalchemy"):
    from tests.sql.conftest import db, postgres_url

    __all__ = ["db", "postgres_url"]
