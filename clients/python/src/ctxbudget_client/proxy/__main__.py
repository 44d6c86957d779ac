from ctxbudget_client.proxy import main

main()
