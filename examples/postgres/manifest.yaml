# Upserts orders into PostgreSQL, and logs the confirmations. It needs Numaflow 1.8.0, the claim in
# ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-postgres --from-literal=url=postgres://...
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-postgres
spec:
  # An HTTP source reports no backlog to scale by. Each replica opens up to 8 connections.
  scale:
    min: 3
    max: 3
  # Lets the sinks' user write to the volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-postgres:dev
        env:
          - name: DATABASE_URL
            valueFrom:
              secretKeyRef: {name: example-postgres, key: url}
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: example-dead-letters:dev
          env:
            - name: OUT_DIR
              value: /dead-letters
          volumeMounts:
            - {name: dead-letters, mountPath: /dead-letters}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
    onSuccess:
      log: {}
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
