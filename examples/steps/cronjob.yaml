apiVersion: batch.example.com/v1
kind: CronJob
metadata: {namespace: shop, name: report}
spec:
  schedule: "0 0 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: busybox}]
