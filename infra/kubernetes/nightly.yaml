# It reports to the PREFECT_API_URL in .env. With none there, it runs a private server that forgets on restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nightly
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: nightly}
  template:
    metadata:
      labels: {app: nightly}
    spec:
      serviceAccountName: pulsecheck
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      volumes:
        - {name: tls, secret: {secretName: pulsecheck-tls}}
        - {name: config, configMap: {name: pulsecheck}}
      containers:
        - name: nightly
          image: pulsecheck-cpu
          args: [pulsecheck, serve, /etc/pulsecheck/pulsecheck.toml]
          readinessProbe:  # It serves no port, and exits if it fails. It is ready when it can reach the scheduler.
            exec: {command: [python, -c, "import socket; socket.create_connection(('pulsecheck-scheduler', 8787), 5)"]}
            periodSeconds: 60
            timeoutSeconds: 10
          envFrom:
            - secretRef: {name: pulsecheck-env}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /etc/pulsecheck-tls, readOnly: true}
            - {name: config, mountPath: /etc/pulsecheck, readOnly: true}
