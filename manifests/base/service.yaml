apiVersion: v1
kind: Service
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  selector:
    app.kubernetes.io/name: kubectl-lease
  ports:
    - name: webhook
      port: 10250
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
