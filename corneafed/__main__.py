from corneafed.cli import main

main()
