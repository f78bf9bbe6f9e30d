from hyperclass.cli import main

main()
