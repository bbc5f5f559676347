# Deployments for a Prefect work pool whose workers have PulseCheck installed, in place of `pulsecheck serve`:
#   PULSECHECK_CONFIG=s3://pulsecheck/pulsecheck.toml prefect deploy --all --prefect-file infra/prefect.yaml
name: pulsecheck

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /  # Nothing is fetched, and no directory of anyone's is put on the import path.

definitions:
  shared: &shared
    work_pool: {name: pulsecheck}
    parameters: {config: "{{ $PULSECHECK_CONFIG }}"}

deployments:
  - <<: *shared
    name: nightly
    entrypoint: flows.nightly.nightly
    concurrency_limit: 1
    schedules:
      - {cron: "0 20 * * *", timezone: America/New_York}
  - <<: *shared
    name: backfill
    entrypoint: flows.backfill.backfill
  - <<: *shared
    name: sweep
    entrypoint: flows.sweep.sweep
