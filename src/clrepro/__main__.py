from clrepro.cli import main

main()
