from remuster.cli.main import main

main()
