"""The pipeline on a cluster: the Dask executor, and the Prefect tasks. Only `prefect_tasks` imports Prefect."""
