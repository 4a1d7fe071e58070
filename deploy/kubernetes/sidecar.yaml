# Lakeside beside a Flink JobManager. It listens on the pod's loopback, so it needs no token. Only SQL that is
# planned in this pod can reach it, as in application mode; for anything else, use standalone.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flink
  annotations:
    # Workload identity on EKS. On GKE: iam.gke.io/gcp-service-account. On AKS: azure.workload.identity/client-id.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/lake-writer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lakeside-sidecar
data:
  lakeside.toml: |
    time_zone = "UTC"

    [catalogs.lake]
    warehouse = "s3://example-bucket/warehouse"
    ambient_credentials = true
    # For each row delete. Keep it well below the container's limit.
    delete_memory_mb = 512

    [server]
    # The metrics take no token and show the names of tables.
    metrics_listen = "0.0.0.0:9464"
    allow_public_metrics = true

    [log]
    format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-jobmanager
spec:
  replicas: 1
  selector:
    matchLabels: {app: flink, component: jobmanager}
  template:
    metadata:
      labels: {app: flink, component: jobmanager}
    spec:
      serviceAccountName: flink
      terminationGracePeriodSeconds: 120
      initContainers:
        # With this restart policy it starts before the JobManager and stops after it.
        - name: lakeside
          restartPolicy: Always
          image: lakeside:0.1.0
          args: [serve, --config, /etc/lakeside/lakeside.toml]
          ports:
            - {name: metrics, containerPort: 9464}
          # The kubelet cannot reach the pod's loopback, so the binary is its own probe.
          startupProbe:
            exec: &health
              command: [lakeside, health]
            periodSeconds: 2
            timeoutSeconds: 6
            failureThreshold: 15
          livenessProbe:
            exec: *health
            periodSeconds: 20
            timeoutSeconds: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: lakeside-config, mountPath: /etc/lakeside, readOnly: true}
            - {name: lakeside-scratch, mountPath: /tmp}
      containers:
        # Your own JobManager, with the plug-in in lib/. deploy/compose/flink.Dockerfile builds such an image.
        - name: jobmanager
          image: lakeside-flink:1.20
          args: [jobmanager]
          ports:
            - {name: rpc, containerPort: 6123}
            - {name: rest, containerPort: 8081}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
      volumes:
        - name: lakeside-config
          configMap: {name: lakeside-sidecar}
        - name: lakeside-scratch
          emptyDir: {sizeLimit: 10Gi}
