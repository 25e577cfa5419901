"""`jqsp download`."""

import click


@click.command()
@click.argument("name", type=click.Choice(["wsdream"]))
@click.argument("folder", metavar="[DIR]", default=".")
@click.option("--url", help="A mirror of the archive, in place of the official address.")
def download(name: str, folder: str, url: str | None) -> None:
    """Fetch WS-DREAM dataset 1 into DIR, and print its path.

    Other commands read the zip as it is. Cite Zheng, Zhang and Lyu, "Investigating QoS of Real-World Web
    Services", IEEE TSC 7(1), 2014.
    """
    from jqsp_jax.datasets.download import download_wsdream

    click.echo(download_wsdream(folder, url))
