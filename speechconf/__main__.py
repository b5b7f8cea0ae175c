from speechconf.cli import main

main()
