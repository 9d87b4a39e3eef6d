from hazemap.periods import summarise
from hazemap_service import options


@options.grouped
def command(shared: options.Shared) -> None:
    """Build the daily 1 km feature cube from the gridded sources, and rebuild what is damaged."""
    from hazemap_pipelines.features.build import build_features
    from hazemap_pipelines.production.writers import writing

    project = shared.load()
    with shared.start_workers() as pool, writing(project, pool):
        report = build_features(project, project.days(shared.start, shared.end), pool, verify=True)
    text = f"Built features for {summarise(report.built)}." if report.built else "The features are up to date."
    shared.print(report, text)
    options.exit_on(report.failures)
