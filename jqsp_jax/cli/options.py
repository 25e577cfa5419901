"""Options that several commands share."""

import click

model_argument = click.argument("model_path", metavar="MODEL")
predictor_option = click.option(
    "--predictor", metavar="PACKAGE:NAME", help="Your own predictor, if MODEL was fitted with one."
)
level_option = click.option("--level", default=0.9, show_default=True, help="The interval's level.")


def parse_settings(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Turns repeated KEY=VALUE options into a dict."""
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return {key.strip().replace("-", "_"): value.strip() for key, value in (t.split("=", 1) for t in texts)}


def report_devices(count: int) -> None:
    """Says where JAX computes, since it falls back to the CPU in silence."""
    import jax

    click.echo(f"Device: {jax.devices()[0].device_kind}" + (f" x {count}" if count > 1 else ""), err=True)
