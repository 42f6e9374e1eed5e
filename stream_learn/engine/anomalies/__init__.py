"""`--task anomaly`: its engine, and how a stored run of it answers."""
