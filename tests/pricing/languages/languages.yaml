# Model-written for this project, and left out of every fit. The tokenizers' counts of each text
# are in language_counts.json, which scripts/fit_scripts writes.
German: >-
  Seit dem letzten Update dauert der nächtliche Export fast drei Stunden, obwohl die Datenmenge
  kaum gewachsen ist. Ich habe die Protokolle durchgesehen und vermute, dass die Abfrage für jede
  Bestellung einzeln an die Datenbank geschickt wird. Kannst du bitte prüfen, ob sich das
  zusammenfassen lässt? Außerdem hat sich eine Kundin beschwert, weil ihre Rechnung zweimal
  verschickt wurde. Am Wochenende fahre ich mit den Kindern zu meinen Eltern aufs Land und bin
  deshalb erst am Dienstag wieder erreichbar. Falls etwas schiefgeht, ruf einfach im Büro an.
French: >-
  Depuis la dernière mise à jour, l'export de nuit prend presque trois heures, alors que le volume
  de données a très peu augmenté. J'ai parcouru les journaux et je soupçonne que la requête est
  envoyée séparément pour chaque commande. Peux-tu vérifier s'il est possible de les regrouper ?
  Par ailleurs, une cliente s'est plainte d'avoir reçu sa facture deux fois. Ce week-end, je pars
  à la campagne chez mes parents avec les enfants, et je ne serai joignable qu'à partir de mardi.
  En cas de problème, appelle simplement le bureau.
Spanish: >-
  Desde la última actualización, la exportación nocturna tarda casi tres horas, aunque el volumen
  de datos apenas ha crecido. He revisado los registros y sospecho que la consulta se envía por
  separado para cada pedido. ¿Puedes comprobar si es posible agruparlas? Además, una clienta se ha
  quejado porque recibió su factura dos veces. Este fin de semana me voy al campo con los niños, a
  casa de mis padres, así que no estaré disponible hasta el martes. Si algo sale mal, llama a la
  oficina.
Polish: >-
  Od ostatniej aktualizacji nocny eksport trwa prawie trzy godziny, chociaż danych prawie nie
  przybyło. Przejrzałem dzienniki i podejrzewam, że zapytanie jest wysyłane do bazy osobno dla
  każdego zamówienia. Czy możesz sprawdzić, czy da się je połączyć? Poza tym jedna z klientek
  złożyła skargę, bo dostała fakturę dwa razy. W weekend jadę z dziećmi do rodziców na wieś, więc
  będę dostępny dopiero we wtorek. Gdyby coś poszło nie tak, po prostu zadzwoń do biura.
Vietnamese: >-
  Kể từ lần cập nhật gần đây, việc xuất dữ liệu ban đêm mất gần ba tiếng, mặc dù lượng dữ liệu hầu
  như không tăng. Tôi đã xem nhật ký và nghi rằng truy vấn được gửi riêng cho từng đơn hàng. Bạn có
  thể kiểm tra xem có gộp chúng lại được không? Ngoài ra, một khách hàng đã phàn nàn vì nhận được
  hóa đơn hai lần. Cuối tuần này tôi đưa các con về quê thăm bố mẹ, nên đến thứ Ba mới liên lạc
  được. Nếu có trục trặc gì, cứ gọi cho văn phòng.
Russian: >-
  После последнего обновления ночная выгрузка занимает почти три часа, хотя данных почти не
  прибавилось. Я просмотрел журналы и подозреваю, что запрос отправляется в базу отдельно для
  каждого заказа. Можешь проверить, нельзя ли их объединить? Кроме того, одна клиентка
  пожаловалась, что получила счёт дважды. В выходные я еду с детьми к родителям в деревню, поэтому
  буду на связи только во вторник. Если что-то пойдёт не так, просто позвони в офис.
Greek: >-
  Από την τελευταία ενημέρωση, η νυχτερινή εξαγωγή διαρκεί σχεδόν τρεις ώρες, παρόλο που τα
  δεδομένα έχουν αυξηθεί ελάχιστα. Κοίταξα τα αρχεία καταγραφής και υποψιάζομαι ότι το ερώτημα
  στέλνεται ξεχωριστά για κάθε παραγγελία. Μπορείς να ελέγξεις αν γίνεται να τα ενώσουμε; Επίσης,
  μια πελάτισσα παραπονέθηκε ότι έλαβε το τιμολόγιό της δύο φορές. Το Σαββατοκύριακο πηγαίνω με τα
  παιδιά στους γονείς μου στο χωριό, οπότε θα είμαι διαθέσιμος από την Τρίτη. Αν κάτι πάει στραβά,
  πάρε τηλέφωνο στο γραφείο.
Arabic: >-
  منذ التحديث الأخير، يستغرق التصدير الليلي قرابة ثلاث ساعات، مع أن حجم البيانات لم يزد إلا قليلا.
  راجعت السجلات وأظن أن الاستعلام يرسل إلى قاعدة البيانات لكل طلب على حدة. هل يمكنك التحقق من
  إمكانية دمجها؟ كما اشتكت إحدى العميلات من أنها تلقت فاتورتها مرتين. سأسافر في نهاية الأسبوع مع
  الأطفال لزيارة والدي في الريف، ولذلك لن أكون متاحا قبل يوم الثلاثاء. إذا حدثت أي مشكلة، فاتصل
  بالمكتب.
Hindi: >-
  पिछले अपडेट के बाद से रात का निर्यात लगभग तीन घंटे लेता है, जबकि डेटा की मात्रा बहुत कम बढ़ी है।
  मैंने लॉग देखे हैं और मुझे शक है कि हर ऑर्डर के लिए अलग से अनुरोध भेजा जा रहा है। क्या तुम जाँच
  सकते हो कि इन्हें एक साथ जोड़ा जा सकता है या नहीं? इसके अलावा एक ग्राहक ने शिकायत की है कि उसे
  बिल दो बार मिला। इस सप्ताह के अंत में मैं बच्चों के साथ अपने माता-पिता के पास गाँव जा रहा हूँ,
  इसलिए मंगलवार से पहले बात नहीं हो पाएगी। कुछ गड़बड़ हो तो दफ़्तर में फ़ोन कर देना।
Thai: "ตั้งแต่การอัปเดตครั้งล่าสุด การส่งออกข้อมูลตอนกลางคืนใช้เวลาเกือบสามชั่วโมง \
  ทั้งที่ปริมาณข้อมูลแทบไม่เพิ่มขึ้นเลย ผมดูบันทึกแล้วและสงสัยว่าระบบส่งคำขอแยกกันสำหรับทุกคำสั่งซื้อ \
  ช่วยตรวจสอบหน่อยได้ไหมว่ารวมกันได้หรือเปล่า นอกจากนี้มีลูกค้าคนหนึ่งร้องเรียนว่าได้รับใบแจ้งหนี้สองครั้ง \
  สุดสัปดาห์นี้ผมจะพาลูกไปเยี่ยมพ่อแม่ที่ต่างจังหวัด จึงจะติดต่อได้อีกทีวันอังคาร ถ้ามีปัญหาอะไรก็โทรไปที่สำนักงานได้เลย"
Chinese: "自从上次更新以后，夜间导出需要将近三个小时，而数据量几乎没有增加。我查看了日志，怀疑系统对每个订单都单独向数据库\
  发送一次查询。你能不能检查一下，看看是否可以把它们合并起来？另外，有一位客户投诉说她收到了两次发票。这个周末我要带孩子\
  去乡下看望父母，所以要到星期二才能联系上。如果出了什么问题，直接给办公室打电话就行。"
Japanese: "前回のアップデート以降、データ量はほとんど増えていないのに、夜間のエクスポートに三時間近くかかっています。\
  ログを確認したところ、注文ごとに別々の問い合わせがデータベースに送られているようです。まとめて処理できないか調べて\
  もらえますか。また、請求書が二回届いたという苦情がお客様からありました。週末は子どもたちを連れて田舎の両親の家に行くので、\
  連絡が取れるのは火曜日になります。何か問題があれば、事務所に電話してください。"
Korean: >-
  지난 업데이트 이후로 데이터 양은 거의 늘지 않았는데도 야간 내보내기에 세 시간 가까이 걸립니다. 로그를 살펴보니 주문마다
  데이터베이스에 따로 질의를 보내는 것 같습니다. 한꺼번에 처리할 수 있는지 확인해 주시겠어요? 그리고 한 고객이 청구서를
  두 번 받았다고 항의했습니다. 주말에는 아이들과 함께 시골에 계신 부모님 댁에 가기 때문에 화요일에야 연락이 됩니다.
  문제가 생기면 사무실로 전화해 주세요.
English: >-
  Since the last update the nightly export takes almost three hours, although the data has hardly
  grown. I went through the logs, and I suspect that the query is sent to the database separately
  for each order. Could you check whether they can be combined? Also, a customer complained that
  she received her invoice twice. I am taking the children to see my parents in the country this
  weekend, so I cannot be reached until Tuesday. If anything goes wrong, just call the office.
