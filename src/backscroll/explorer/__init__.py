"""The page that shows a session and its summary DAG, for DSH and the command line alike."""
