"""Full-text search over past answers and stored pages."""
