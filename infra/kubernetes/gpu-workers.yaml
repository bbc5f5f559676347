apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: pulsecheck-gpu
spec:
  cluster: pulsecheck
  worker:
    replicas: 1
    spec:
      serviceAccountName: pulsecheck
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: pulsecheck-tls}}
        - {name: config, configMap: {name: pulsecheck}}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: pulsecheck-cuda
          args: [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=1, --resources=GPU=1, --memory-limit=24GiB,
            --no-dashboard, "--dashboard-address=0.0.0.0:8788"]
          startupProbe: {httpGet: {path: /health, port: 8788}, periodSeconds: 5, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /health, port: 8788}, periodSeconds: 60, timeoutSeconds: 30, failureThreshold: 30}
          env:
            - {name: DASK_CONFIG, value: /etc/pulsecheck/dask.yaml}
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://pulsecheck-scheduler:8786"}
          envFrom:
            - secretRef: {name: pulsecheck-env}
          resources:
            requests: {cpu: "2", memory: 24Gi}
            limits: {memory: 24Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: tls, mountPath: /etc/pulsecheck-tls, readOnly: true}
            - {name: config, mountPath: /etc/pulsecheck, readOnly: true}
