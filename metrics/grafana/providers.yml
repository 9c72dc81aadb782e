apiVersion: 1
providers:
  - name: inorder
    type: file
    options:
      path: /etc/grafana/dashboards
