"""`hazemap export`."""

from dataclasses import replace

from hazemap_service import options
from hazemap_service.cli.serve import ArchiveLocation
from hazemap_service.export.request import Request


@options.grouped
def command(request: Request, project: ArchiveLocation = ".") -> None:
    """Write a period or a range of days as COG, netCDF, a table at points, or a PNG map."""
    from hazemap_service.export.job import export

    for path in export(project, replace(request, output=request.output.expanduser())):
        print(path)
