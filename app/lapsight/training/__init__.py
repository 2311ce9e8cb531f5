"""Making and scoring bundles."""
