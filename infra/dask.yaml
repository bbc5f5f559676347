# Dask runs whatever it is sent, so every connection needs a certificate of the cluster's own authority.
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: /etc/pulsecheck-tls/ca.pem
      scheduler: &identity
        cert: /etc/pulsecheck-tls/cluster.pem
        key: /etc/pulsecheck-tls/cluster.key
      worker: *identity
      client: *identity
  scheduler:
    allowed-failures: 1  # The flow retries a suspect task itself, alone.
    http: &health {routes: [distributed.http.health]}  # Dask's HTTP servers have no authentication.
  worker:
    http: *health
    memory: {target: false, spill: false, pause: false}  # Dask holds no large result, so a pause would never end.
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      NUMBA_NUM_THREADS: 1
      # Dask's own setting returns every array's memory to the system, and the next array pays to get it back.
      MALLOC_TRIM_THRESHOLD_: 268435456
      MALLOC_MMAP_THRESHOLD_: 33554432
