"""Where the command starts. It imports almost nothing, so that Ctrl-C is handled from the first moment."""

from jqsp_jax.cli.interrupt import end_on_interrupt


def start() -> None:
    """Runs the `jqsp` command."""
    end_on_interrupt()
    from jqsp_jax.cli.main import main

    main()
