from lapsight.cli import main

main()
