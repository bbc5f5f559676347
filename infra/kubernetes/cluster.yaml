apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: pulsecheck
spec:
  scheduler:
    spec:
      serviceAccountName: pulsecheck
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: pulsecheck-tls}}
        - {name: config, configMap: {name: pulsecheck}}
      containers:
        - name: scheduler
          image: pulsecheck-cpu
          args: [dask, scheduler, --host=0.0.0.0, --port=8786, --protocol=tls, --no-dashboard, "--dashboard-address=0.0.0.0:8787"]
          env:
            - {name: DASK_CONFIG, value: /etc/pulsecheck/dask.yaml}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-health, containerPort: 8787}
          # No probe may open a TLS port. A failed handshake leaves an error in OpenSSL's queue, which Python then
          # reports on another connection (python/cpython#148594).
          startupProbe: {httpGet: {path: /health, port: 8787}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: 8787}, periodSeconds: 60, timeoutSeconds: 30}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/pulsecheck-tls, readOnly: true}
            - {name: config, mountPath: /etc/pulsecheck, readOnly: true}
    service:
      selector: {dask.org/cluster-name: pulsecheck, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-health, port: 8787, targetPort: http-health}
  worker:
    replicas: 8
    spec:
      serviceAccountName: pulsecheck
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: pulsecheck-tls}}
        - {name: config, configMap: {name: pulsecheck}}
      containers:
        - name: worker
          image: pulsecheck-cpu
          args: [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=1, --memory-limit=4GiB,
            --no-dashboard, "--dashboard-address=0.0.0.0:8788"]
          startupProbe: {httpGet: {path: /health, port: 8788}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: 8788}, periodSeconds: 60, timeoutSeconds: 30, failureThreshold: 30}
          env:
            - {name: DASK_CONFIG, value: /etc/pulsecheck/dask.yaml}
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://pulsecheck-scheduler:8786"}
          envFrom:
            - secretRef: {name: pulsecheck-env}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/pulsecheck-tls, readOnly: true}
            - {name: config, mountPath: /etc/pulsecheck, readOnly: true}
