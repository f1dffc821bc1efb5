apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamda
resources: [namespace.yml, daemons.yml, network.yml]

images:
  # Your image with the source model in it; see docs/deployment.md.
  - {name: streamda-site, newName: registry.example.com/streamda-site, newTag: "1"}

# To add a daemon, raise the count, and add its address below and in prometheus/kubernetes.yml.
# Then restart the clients with the new list.
replicas:
  - {name: streamda, count: 3}

configMapGenerator:
  # A change here restarts the daemons one by one.
  - name: streamda-settings
    literals:
      - STREAMDA_KEYS=/etc/streamda/keys
      - STREAMDA_MAX_STREAMS=2000
  # For clients. Each hashes a stream's name with this text, so all must spell it alike.
  - name: streamda-fleet
    options: {disableNameSuffixHash: true}
    literals:
      - >-
        STREAMDA_TO=tcp://streamda-0.streamda.streamda.svc:5555
        tcp://streamda-1.streamda.streamda.svc:5555
        tcp://streamda-2.streamda.streamda.svc:5555
