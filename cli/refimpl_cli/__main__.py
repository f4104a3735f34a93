from refimpl_cli.main import main

main()
