"""Choosing where Prefect stores a flow run's results."""

from prefect import get_run_logger
from prefect.context import FlowRunContext

from benchseal.store.folder import Store
from benchseal.tasks import delivery
from benchseal.tasks.artifacts import artifact_key
from benchseal.tasks.bucket import FOLDER, BucketResults


def store_results_in(store: Store) -> None:
    """Send the current flow run's results, and its tasks', to the bucket if `store` is in one."""
    context = FlowRunContext.get()
    if context and store.location.startswith("s3://"):
        bucket, _, prefix = store.location.removeprefix("s3://").partition("/")
        block = BucketResults(bucket_name=bucket, bucket_folder=f"{prefix}/{FOLDER}".lstrip("/"))
        try:
            block.save(artifact_key("benchseal", store.location), overwrite=True)
        except Exception as error:
            if (refusal := delivery.refusal_in(error)) is None:
                raise
            get_run_logger().warning(
                "Prefect's results stay on this machine, since the server refused the block for the bucket: "
                "%s The run itself goes to the store.",
                delivery.describe_refusal(refusal),
            )
        else:
            context.result_store.result_storage = block
