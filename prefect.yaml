# Written by `benchseal deploy --yaml`. Register these with: prefect deploy --all
pull: []
deployments:
- name: default
  entrypoint: benchseal.flows.campaign.campaign
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.job.job
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.bisect.bisect
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.backfill.backfill
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.cache_prep.cache_prep
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.resource_monitor.resource_monitor
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.proxy_stats.proxy_stats
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.spark_audit.spark_audit
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.spark_drill.spark_drill
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
- name: default
  entrypoint: benchseal.flows.nightly_evidence.nightly_evidence
  parameters: {}
  work_pool:
    name: benchseal
    job_variables:
      working_dir: .
  concurrency_limit:
    limit: 1
    collision_strategy: CANCEL_NEW
