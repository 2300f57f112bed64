from evaldocket.cli import main

main()
