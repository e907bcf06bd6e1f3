# Prometheus alerting rules. They take the scrape job to be named fusiond.
groups:
  - name: fusiond
    rules:
      # A daemon that is dead serves no fusiond_healthy at all.
      - alert: FusiondDown
        expr: up{job="fusiond"} == 0 or absent(up{job="fusiond"})
        for: 30s
        annotations:
          summary: fusiond does not answer
      - alert: FusiondUnhealthy
        expr: fusiond_healthy == 0
        for: 30s
        annotations:
          summary: fusiond has a problem, which `fusiond status` names
