# Two pods of one job. Put your image and volume in, and make the token once:
#   kubectl create secret generic jobrun --from-literal=token="$(openssl rand -hex 16)"
#   kubectl apply -f job.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  # It only gives the pods their names, such as train-0.train.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 6
  podFailurePolicy:
    rules:
      # A bad description fails the same way every time.
      - action: FailJob
        onExitCodes: { containerName: train, operator: In, values: [2] }
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      # Longer than launch.grace, so that the ranks can save.
      terminationGracePeriodSeconds: 45
      containers:
        - name: train
          image: your-image-with-jobrun
          workingDir: /data/project
          command: [jobrun, --nodes, "2", config.lua]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: JOBRUN_TOKEN
              valueFrom:
                secretKeyRef: { name: jobrun, key: token }
            # A pod that is made again resumes this Job's run, and never that of an earlier Job with its name.
            - name: JOBRUN_JOB_ID
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" }
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: data, mountPath: /data }
            # For PyTorch's data loaders.
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: your-volume }
        - name: shm
          emptyDir: { medium: Memory }
