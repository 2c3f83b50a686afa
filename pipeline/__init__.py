"""The DAG on Ray, and everything that reads or writes a user's files."""
