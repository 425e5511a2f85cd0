"""Views, `bi/`, SQL and the PostgreSQL mirror."""
