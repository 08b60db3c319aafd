from pysurr.cli.app import main

main()
