# The daemons, with their tuning done by Dask workers.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamda
resources: [../base, cluster.yml]

images:
  # The Dockerfile's train target, from the same commit as the daemons' image.
  - {name: streamda-train, newName: registry.example.com/streamda-train, newTag: "1"}

replicas:
  - {name: dask-worker, count: 2}

configMapGenerator:
  - name: streamda-settings
    behavior: merge
    literals:
      - STREAMDA_DASK=tls://dask-scheduler:8786
      - STREAMDA_DASK_TLS_CA=/etc/dask-tls/ca.crt
      - STREAMDA_DASK_TLS_CERT=/etc/dask-tls/tls.crt
      - STREAMDA_DASK_TLS_KEY=/etc/dask-tls/tls.key

patches:
  - path: pods.yml
    target: {kind: Deployment}
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: streamda, namespace: streamda}
      spec:
        template:
          spec:
            containers:
              - name: streamda
                volumeMounts: [{name: tls, mountPath: /etc/dask-tls, readOnly: true}]
            volumes:
              - name: tls
                secret: {secretName: dask-tls, defaultMode: 288}
