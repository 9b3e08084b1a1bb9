from jaxlogreg.cli.main import main

main()
