"""The steps of the DAG, as the driver runs them."""
