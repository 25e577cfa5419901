from jqsp_jax.cli.main import main

main()
