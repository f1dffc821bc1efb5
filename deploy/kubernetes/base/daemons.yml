apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamda
spec:
  serviceName: streamda
  # Not Parallel, under which Kubernetes 1.33 ignores minReadySeconds.
  podManagementPolicy: OrderedReady
  minReadySeconds: 30  # so that clients are back on one daemon before a rollout stops the next
  selector:
    matchLabels: {app.kubernetes.io/name: streamda}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamda}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would arrive as STREAMDA_* variables
      terminationGracePeriodSeconds: 120  # a stop first saves every changed stream
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: streamda}
      containers:
        - name: streamda
          image: streamda-site
          envFrom:
            - configMapRef: {name: streamda-settings}
          ports:
            - {name: wire, containerPort: 5555}
            - {name: metrics, containerPort: 9555}
          startupProbe:  # restoring every stream from a slow volume can take minutes
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          # No CPU limit: it would let a busy learner get the server throttled in mid-reply.
          resources:
            requests: {cpu: "2", memory: 5Gi}
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamda}
            - {name: keys, mountPath: /etc/streamda/keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: streamda-keys, defaultMode: 288}  # 0440
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamda
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamda}
