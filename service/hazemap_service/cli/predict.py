from hazemap.periods import summarise
from hazemap_service import options


@options.grouped
def command(shared: options.Shared, reprocess: options.Reprocess = False) -> None:
    """Map the days that are out of date with the current model, and publish them."""
    from hazemap_pipelines.production.publish import predict_project

    project = shared.load()
    with shared.start_workers() as pool:
        report = predict_project(project, project.days(shared.start, shared.end), pool, reprocess=reprocess)
    shared.print(report, f"Published {summarise(report.published)}." if report.published else "Nothing new to publish.")
    options.exit_on(report.failures)
