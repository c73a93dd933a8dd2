# Values for the queue of client/examples/website, and for the other files here.
watchRules:
  - {apiGroups: [example.com], resources: [websites]}

access:
  website-workers:
    role: worker
    queues: [websites]
    subjects:
      - {kind: ServiceAccount, namespace: sites, name: website-worker}

tls:
  caNamespaces: [sites]
