# Who did what to which object, without the objects themselves, which may be Secrets.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # These come several times a second, and say nothing.
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
  - level: None
    resources:
      - { group: coordination.k8s.io, resources: [leases] }
      - { group: '', resources: [events] }
      - { group: events.k8s.io, resources: [events] }
  - level: Metadata
