from corneafed.cli.main import main

main()
