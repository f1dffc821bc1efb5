# Whoever can talk to a Dask scheduler can run code on it, hence TLS and the network policy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  strategy: {type: Recreate}  # two schedulers behind one name would split the workers
  selector:
    matchLabels: {app.kubernetes.io/name: dask-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask-scheduler}
    spec:
      containers:
        - name: dask
          command:
            - dask
            - scheduler
            - --protocol=tls
            - --host=$(POD_IP)
            - --port=8786
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/etc/dask-tls/ca.crt
            - --tls-cert=/etc/dask-tls/tls.crt
            - --tls-key=/etc/dask-tls/tls.key
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dask-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dask-worker}
    spec:
      containers:
        - name: dask
          command:
            - dask
            - worker
            - tls://dask-scheduler:8786
            - --protocol=tls
            - --host=$(POD_IP)
            - --nthreads=1
            - --no-nanny
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/etc/dask-tls/ca.crt
            - --tls-cert=/etc/dask-tls/tls.crt
            - --tls-key=/etc/dask-tls/tls.key
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app.kubernetes.io/name: dask-scheduler}
  ports: [{name: tls, port: 8786}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dask
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: streamda-dask}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: streamda-dask}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: streamda}
