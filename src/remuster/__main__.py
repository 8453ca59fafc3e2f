from remuster.cli.entry import main

main()
