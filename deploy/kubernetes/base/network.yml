# Headless: a load balancer would scatter one camera's rows over all the daemons.
# For cameras outside the cluster, give each pod its own LoadBalancer Service.
apiVersion: v1
kind: Service
metadata:
  name: streamda
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # so that Prometheus sees a failing daemon as down, not as gone
  selector: {app.kubernetes.io/name: streamda}
  ports:
    - {name: wire, port: 5555}
    - {name: metrics, port: 9555}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: streamda
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: streamda}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: wire}]  # keys guard this one
    - ports: [{port: metrics}]  # it has no authentication, and names every camera
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
