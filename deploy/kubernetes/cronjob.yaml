# Applies every table's own retention each night. An indexed Job gives each pod one shard of the tables.
# To change the number of shards, change `completions` and the N of --shard together.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lakeside-maintain
  annotations:
    # Workload identity on EKS. On GKE: iam.gke.io/gcp-service-account. On AKS: azure.workload.identity/client-id.
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/lake-maintainer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lakeside-maintain
data:
  lakeside.toml: |
    # The zone in which the writers run: tag lifetimes and partition values are wall clocks.
    time_zone = "UTC"

    [catalogs.lake]
    warehouse = "s3://example-bucket/warehouse"
    ambient_credentials = true

    # The level shows the audit line of each step.
    [log]
    format = "json"
    level = "info"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: lakeside-maintain
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 3
      parallelism: 3
      # A broken table fails its shard. Counting for each index keeps that from stopping the others.
      backoffLimitPerIndex: 1
      activeDeadlineSeconds: 21600
      template:
        spec:
          serviceAccountName: lakeside-maintain
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          containers:
            - name: lakeside
              image: lakeside:0.1.0
              args: [maintain, --config, /etc/lakeside/config/lakeside.toml, --shard, $(SHARD)/3, "*.*"]
              env:
                - name: SHARD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              resources:
                requests: {cpu: "1", memory: 512Mi}
                limits: {memory: 2Gi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: config, mountPath: /etc/lakeside/config, readOnly: true}
          volumes:
            - name: config
              configMap: {name: lakeside-maintain}
