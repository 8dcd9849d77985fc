self-hosted-runner:
  labels: [coverslip]
